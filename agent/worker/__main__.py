"""Entry point of kfleet's measuring worker."""

from kfleet_worker.parent import main

main()
