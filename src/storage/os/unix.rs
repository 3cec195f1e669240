//! A directory is held by a descriptor, and every name is looked up from that.

#![allow(clippy::unnecessary_cast, reason = "the types of `stat`'s fields differ between systems")]

use std::ffi::{OsStr, OsString};
use std::fs::{File, Permissions};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, Stat};
use rustix::io::Errno;

use crate::storage::{Access, HERE, Identity, PathKind, SCRATCH_SUFFIX, Stamp};

#[cfg(target_os = "linux")]
const ACL: &str = "system.posix_acl_access";

/// `None` is the working directory.
#[derive(Default)]
pub struct Handle(Option<OwnedFd>);

impl AsFd for Handle {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_ref().map_or(fs::CWD, AsFd::as_fd)
    }
}

fn identity_of(stat: &Stat) -> Identity {
    Identity(stat.st_dev as u64, stat.st_ino as u64)
}

impl Handle {
    fn open_with(&self, name: &Path, flags: OFlags, mode: u32) -> io::Result<File> {
        let open = || fs::openat(self, name, flags | OFlags::CLOEXEC, Mode::from_raw_mode(mode as _));
        Ok(rustix::io::retry_on_intr(open)?.into())
    }

    fn stat(&self, name: &Path) -> io::Result<Stat> {
        Ok(fs::statat(self, name, AtFlags::empty())?)
    }

    pub fn open_directory(&self, name: &Path) -> io::Result<Handle> {
        // This way needs no right to list the directory.
        #[cfg(target_os = "linux")]
        let way = OFlags::PATH;
        #[cfg(not(target_os = "linux"))]
        let way = OFlags::RDONLY;
        Ok(Handle(Some(self.open_with(name, way | OFlags::DIRECTORY, 0)?.into())))
    }

    pub fn kind(&self, name: &Path) -> io::Result<PathKind> {
        Ok(match FileType::from_raw_mode(self.stat(name)?.st_mode) {
            FileType::RegularFile => PathKind::File,
            FileType::Directory => PathKind::Directory,
            _ => PathKind::Special,
        })
    }

    pub fn identity(&self, name: &Path) -> io::Result<Identity> {
        self.stat(name).map(|stat| identity_of(&stat))
    }

    pub fn access(&self, name: &Path) -> io::Result<Option<Access>> {
        let Stat { st_uid: owner, st_gid: group, st_mode, .. } = self.stat(name)?;
        #[cfg(target_os = "linux")]
        let acl = self.open_with(name, OFlags::RDONLY | OFlags::NONBLOCK, 0).ok().and_then(|file| {
            let mut acl = Vec::with_capacity(64 << 10);
            fs::fgetxattr(file, ACL, rustix::buffer::spare_capacity(&mut acl)).is_ok().then_some(acl)
        });
        #[cfg(not(target_os = "linux"))]
        let acl = None;
        Ok(Some(Access { owner, group, mode: st_mode as u32 & 0o777, acl }))
    }

    pub fn read_link(&self, name: &Path) -> io::Result<Option<PathBuf>> {
        match fs::readlinkat(self, name, Vec::new()) {
            Err(Errno::INVAL) => Ok(None),
            target => Ok(Some(OsStr::from_bytes(target?.as_bytes()).into())),
        }
    }

    pub fn open(&self, name: &Path, for_writing: bool) -> io::Result<File> {
        self.open_with(name, if for_writing { OFlags::RDWR } else { OFlags::RDONLY }, 0)
    }

    pub fn create(&self, name: &Path, mode: u32) -> io::Result<File> {
        self.open_with(name, OFlags::RDWR | OFlags::CREATE | OFlags::EXCL, mode)
    }

    pub fn create_scratch(&self, within: &Path) -> io::Result<File> {
        #[cfg(target_os = "linux")]
        if let Ok(file) = self.open_with(within, OFlags::RDWR | OFlags::TMPFILE, 0o600) {
            return Ok(file);
        }
        let name = within.join(format!(".{}{SCRATCH_SUFFIX}", uuid::Uuid::new_v4()));
        self.create(&name, 0o600).and_then(|file| self.remove(&name).map(|()| file))
    }

    pub fn rename(&self, from: &Path, to: &Path, replace: bool) -> io::Result<()> {
        if replace {
            return Ok(fs::renameat(self, from, self, to)?);
        }
        #[cfg(any(target_os = "linux", target_vendor = "apple"))]
        match fs::renameat_with(self, from, self, to, fs::RenameFlags::NOREPLACE) {
            // The file system has no such rename, as NFS has not.
            Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => {}
            renamed => return Ok(renamed?),
        }
        fs::linkat(self, from, self, to, AtFlags::empty())?;
        // The file has its new name, and the next writer removes the old one if this cannot.
        let _ = self.remove(from);
        Ok(())
    }

    pub fn remove(&self, name: &Path) -> io::Result<()> {
        Ok(fs::unlinkat(self, name, AtFlags::empty())?)
    }

    pub fn sync_names(&self) -> io::Result<()> {
        self.open(HERE.as_ref(), false)?.sync_all()
    }

    pub fn create_directory(&self, name: &Path) -> io::Result<()> {
        Ok(fs::mkdirat(self, name, Mode::from_raw_mode(0o777))?)
    }

    pub fn remove_directory(&self, name: &Path) -> io::Result<()> {
        Ok(fs::unlinkat(self, name, AtFlags::REMOVEDIR)?)
    }

    pub fn list(&self) -> io::Result<Vec<OsString>> {
        let entries = fs::Dir::new(self.open(HERE.as_ref(), false)?)?.collect::<Result<Vec<_>, _>>()?;
        let names = entries.iter().map(|entry| OsStr::from_bytes(entry.file_name().to_bytes()));
        Ok(names.filter(|&name| name != "." && name != "..").map(OsStr::to_owned).collect())
    }
}

#[inline]
pub fn stamp(file: &File) -> io::Result<Stamp> {
    let stat = fs::fstat(file)?;
    let time = |seconds: u64, nanoseconds: u64| seconds.wrapping_mul(1_000_000_000).wrapping_add(nanoseconds);
    Ok(Stamp {
        bytes: stat.st_size as u64,
        changed: time(stat.st_ctime as u64, stat.st_ctime_nsec as u64),
        written: time(stat.st_mtime as u64, stat.st_mtime_nsec as u64),
        has_name: stat.st_nlink > 0,
    })
}

pub fn identity(file: &File) -> io::Result<Identity> {
    Ok(identity_of(&fs::fstat(file)?))
}

pub fn grant(file: &File, access: &Access) -> io::Result<()> {
    // Only root can give a file away, and only a member can give it to a group.
    let _ = fchown(file, Some(access.owner), Some(access.group)).or_else(|_| fchown(file, None, Some(access.group)));
    let has_group = file.metadata()?.gid() == access.group;
    // In another group, anybody may change sides, so both sides get only what both had.
    let shared = access.mode & (access.mode >> 3) & 0o7;
    let mode = if has_group { access.mode } else { access.mode & 0o700 | shared << 3 | shared };
    // Beside an ACL, the group's bits bound what its entries grant. So it is copied, and an inherited one is dropped.
    #[cfg(target_os = "linux")]
    match access.acl.as_ref().filter(|_| has_group) {
        Some(acl) => fs::fsetxattr(file, ACL, acl, fs::XattrFlags::empty())?,
        None => _ = fs::fremovexattr(file, ACL),
    }
    // A file system without modes shows the same one for every file, and refuses to set it.
    if file.metadata()?.mode() & 0o777 == mode { Ok(()) } else { file.set_permissions(Permissions::from_mode(mode)) }
}

pub fn read_at(file: &File, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
    file.read_exact_at(buffer, offset)
}

pub fn write_at(file: &File, offset: u64, bytes: &[u8]) -> io::Result<()> {
    file.write_all_at(bytes, offset)
}
