"""The engine: Faust agents, the stages that they run, their state and their backends."""
