"""Beta regression of a bounded score, fitted to patients and to published arm means."""
