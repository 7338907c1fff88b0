"""The providers' request formats, for the proxy and the library."""
