"""Schedules trials, stores them as they finish, and resumes."""
