"""Finite Markov decision processes, their exact solutions, and evaluation against those."""
