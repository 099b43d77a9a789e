"""The Q-network, its layers and the encoding of its inputs."""
