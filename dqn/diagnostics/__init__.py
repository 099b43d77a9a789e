"""Checking that an agent learns correct Q-values on tasks with known solutions."""
