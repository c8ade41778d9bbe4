//! webbrowser.
