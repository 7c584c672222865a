"""The Cellohood auto-encoder: its batch layout, network, training and inference."""
