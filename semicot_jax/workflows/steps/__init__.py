"""The steps of the job up to the students: inputs, drawing, the gate, demonstrations and arms."""
