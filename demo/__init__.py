"""The example, deployed to a local emulator."""
