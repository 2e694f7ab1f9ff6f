"""Making environments, and adapting their spaces to flat vectors and actions that count from 0."""
