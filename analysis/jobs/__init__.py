"""Run the pipeline in a separate process, and track it through files.

A `JobSpec` is submitted to the `JobQueue`, which creates a `Job` directory. A supervisor then waits
for a device, starts the worker process, and records the `JobState` that the dashboard polls.
"""
