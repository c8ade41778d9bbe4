//! Options and global.ini.
