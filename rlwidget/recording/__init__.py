"""The bounded store of a run, its frames and its file. Knows neither Ray nor the UI."""
