//! Installing, and what works afterwards.
