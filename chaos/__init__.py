"""The chaos lab: the real handlers, against the emulator and real sockets, without and with the kit."""
