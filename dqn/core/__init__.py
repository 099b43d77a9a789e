"""The agent and environment interfaces, the loop, and what all agents share. No torch."""
