"""The embedding methods: one module for each name in `config.method_specs.METHOD_SPECS`."""
