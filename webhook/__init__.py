"""AdmissionReview in, verdict out."""
