"""Permission-checked access to studies, jobs and sharing. Only these modules open a study."""
