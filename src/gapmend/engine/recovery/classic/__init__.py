"""The published methods: `cd`, `cd-segmented` and `tkcm`. Each is a subclass of `Classic`."""
