"""Sources: users' columns, frames and files, and the threads that visit their rows. No statistics live here."""
