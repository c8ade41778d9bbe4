//! vim.
