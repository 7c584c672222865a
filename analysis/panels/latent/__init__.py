"""The panels of the Latent space page: the embedding's variance, maps and correlates."""
