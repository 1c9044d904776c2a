"""Code that runs in workers. It is sent as source, so it imports only what `shipping` lists."""
