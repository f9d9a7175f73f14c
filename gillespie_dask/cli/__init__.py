"""The command line. Its modules only parse options, call the library and print."""
