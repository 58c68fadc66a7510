"""`python -m streamvit`."""

from streamvit.cli import main

if __name__ == "__main__":
    main()
