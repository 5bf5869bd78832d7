"""Has a model label a pool of questions: it calibrates the gate, samples chains and decides."""
