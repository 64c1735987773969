"""The engines that run in this process, or are started by it."""

ENGINES = ("auto", "mlx", "cpu", "remote")
