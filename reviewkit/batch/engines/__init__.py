"""The papermill engine that reviewkit registers."""

# papermill loads every engine as it starts, so it must start before this one is half imported.
import papermill  # noqa: F401
