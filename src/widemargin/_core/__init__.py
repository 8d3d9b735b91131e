"""What every other folder stands on: the certificate and its status, the monitor, threads, arrays and files."""
