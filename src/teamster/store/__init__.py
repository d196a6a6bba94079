"""What outlives a process: transcripts, stores, memory and file checkpoints."""
