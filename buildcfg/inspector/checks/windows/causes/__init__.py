"""Why a Windows load fails, as records with their wording."""
