"""What each call of the vendor's API does, once for all front ends: it checks the call, changes the core's state and
issues records. A call takes the core first, and knows of the source only the number in `core.site`."""
