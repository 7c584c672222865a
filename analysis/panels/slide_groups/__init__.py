"""The panels of the Slide groups page: slides clustered by their neighbourhood abundances."""
