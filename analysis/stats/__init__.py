"""Statistical methods on arrays and tables. They know nothing of studies or selections."""
