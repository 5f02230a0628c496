"""The public classes and functions. They validate arguments and delegate."""
