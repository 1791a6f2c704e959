from .extraction import extract_features as extract_features
from .pairs import medication_pairs as medication_pairs
from .recordings import read_recording as read_recording
from .validation import validate_score as validate_score
