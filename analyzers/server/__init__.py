"""Turn detection over HTTP: the wire format, the server and its client."""
