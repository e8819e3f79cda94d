//! Makes SQLite's file locks belong to its own open files, rather than to the process.
//!
//! A POSIX lock goes when the process closes any descriptor of the file, such as that of `node:sqlite`.
//! Another process would then think itself alone, and delete the log. Linux has locks of an open file
//! description too, which exclude POSIX ones alike. SQLite expects all its descriptors of a file to
//! share their locks, so they are made duplicates of one. This touches only the SQLite built into this crate.

use std::collections::BTreeMap;
use std::ffi::{c_char, c_int};
use std::fs::File;
use std::mem::{ManuallyDrop, transmute};
use std::os::fd::FromRawFd;
use std::os::unix::fs::MetadataExt;
use std::sync::Once;

use parking_lot::Mutex;
use rusqlite::ffi;

/// Each descriptor's device, inode and access mode.
static OPEN: Mutex<BTreeMap<c_int, (u64, u64, c_int)>> = Mutex::new(BTreeMap::new());

pub fn install() {
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(|| {
        let calls = [(c"open", open as *const ()), (c"close", close as *const ()), (c"fcntl", fcntl as *const ())];
        // SAFETY: no connection is open yet, the default VFS lives for ever, and SQLite casts each
        // pointer back to the signature of the call that it names.
        unsafe {
            let vfs = ffi::sqlite3_vfs_find(std::ptr::null());
            let Some(replace) = vfs.as_ref().and_then(|vfs| vfs.xSetSystemCall) else { return };
            for (name, call) in calls {
                replace(vfs, name.as_ptr(), Some(transmute::<*const (), unsafe extern "C" fn()>(call)));
            }
        }
    });
}

unsafe extern "C" fn open(path: *const c_char, flags: c_int, mode: c_int) -> c_int {
    // SAFETY: the arguments are SQLite's, for this very call.
    let descriptor = unsafe { libc::open(path, flags, mode) };
    if descriptor < 0 {
        return descriptor;
    }
    // SAFETY: it has just been opened, and is only borrowed.
    let file = ManuallyDrop::new(unsafe { File::from_raw_fd(descriptor) });
    if let Some(found) = file.metadata().ok().filter(|found| found.is_file()) {
        let (identity, mut open) = ((found.dev(), found.ino(), flags & libc::O_ACCMODE), OPEN.lock());
        if let Some((&earlier, _)) = open.iter().find(|(_, other)| **other == identity) {
            // SAFETY: both are SQLite's, and `close` cannot take the earlier one while the lock is held.
            unsafe { libc::dup3(earlier, descriptor, libc::O_CLOEXEC) };
        }
        open.insert(descriptor, identity);
    }
    descriptor
}

unsafe extern "C" fn close(descriptor: c_int) -> c_int {
    OPEN.lock().remove(&descriptor);
    // SAFETY: as in `open`.
    unsafe { libc::close(descriptor) }
}

/// Linux passes a variadic call's integers and pointers as it does any other's.
unsafe extern "C" fn fcntl(descriptor: c_int, command: c_int, argument: *mut libc::flock) -> c_int {
    let own = match command {
        libc::F_GETLK => libc::F_OFD_GETLK,
        libc::F_SETLK => libc::F_OFD_SETLK,
        libc::F_SETLKW => libc::F_OFD_SETLKW,
        other => other,
    };
    // SAFETY: as in `open`. The argument of the three commands is a lock, whose process must now be 0.
    unsafe {
        if own != command {
            (*argument).l_pid = 0;
        }
        libc::fcntl(descriptor, own, argument)
    }
}
