//! Permission prompts, forms and questions, through every way of asking.
