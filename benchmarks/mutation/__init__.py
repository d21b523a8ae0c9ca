"""Plants one fault at a time in our kernels, and judges what the sanitizer says by what can really go wrong."""
