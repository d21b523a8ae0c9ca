"""Runs a C++ program's own `main`, and answers its calls of the runtime. A call names a function here."""
