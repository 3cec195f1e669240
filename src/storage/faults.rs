//! Surviving a mapped page that cannot be read, because its file was cut short or the disk failed.
//!
//! The system reports that with SIGBUS. If the page is in one of our mappings, the handler marks the mapping and puts
//! zeros in its place, and the read goes on. Whoever was reading finds the mark, and gives an error in place of the
//! result. Any other SIGBUS goes to the handler that was there before.
//!
//! A handler can take no lock and allocate nothing, so the mappings are listed in slots that are never freed.

#![allow(unsafe_code)]

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};

static FIRST_SLOT: AtomicPtr<Slot> = AtomicPtr::new(std::ptr::null_mut());
static SCRATCH_FAULTS: AtomicU64 = AtomicU64::new(0);

#[derive(Default)]
struct Slot {
    next: AtomicPtr<Slot>,
    is_taken: AtomicBool,
    /// Zero while the slot describes no mapping.
    start: AtomicUsize,
    len: AtomicUsize,
    is_scratch: AtomicBool,
    has_faulted: AtomicBool,
}

fn slots() -> impl Iterator<Item = &'static Slot> {
    // SAFETY: every link is null or points to a leaked slot.
    let follow = |link: &AtomicPtr<Slot>| unsafe { link.load(SeqCst).as_ref() };
    std::iter::successors(follow(&FIRST_SLOT), move |slot| follow(&slot.next))
}

/// How many faults there have been in mappings that nobody [watches](Protection::watch_alone) by themselves.
pub fn scratch_faults() -> u64 {
    SCRATCH_FAULTS.load(SeqCst)
}

/// A mapping's place in the list. It must be dropped before the mapping is.
pub struct Protection(&'static Slot);

impl Protection {
    pub fn new(mapping: &[u8]) -> Self {
        install_handler();
        let is_won = |slot: &&Slot| !slot.is_taken.load(SeqCst) && !slot.is_taken.swap(true, SeqCst);
        let slot = slots().find(is_won).unwrap_or_else(|| {
            let slot: &Slot = Box::leak(Box::new(Slot { is_taken: true.into(), ..Slot::default() }));
            let _ = FIRST_SLOT.fetch_update(SeqCst, SeqCst, |first| {
                slot.next.store(first, SeqCst);
                Some(std::ptr::from_ref(slot).cast_mut())
            });
            slot
        });
        slot.has_faulted.store(false, SeqCst);
        slot.is_scratch.store(true, SeqCst);
        slot.len.store(mapping.len(), SeqCst);
        slot.start.store(mapping.as_ptr().addr(), SeqCst);
        Protection(slot)
    }

    /// The owner promises to ask [`Protection::has_faulted`], so a fault here need not fail other work.
    pub fn watch_alone(&self) {
        self.0.is_scratch.store(false, SeqCst);
    }

    #[inline]
    pub fn has_faulted(&self) -> bool {
        self.0.has_faulted.load(SeqCst)
    }
}

impl Drop for Protection {
    fn drop(&mut self) {
        self.0.start.store(0, SeqCst);
        self.0.is_taken.store(false, SeqCst);
    }
}

/// Windows does not let a mapped file be cut short.
#[cfg(not(unix))]
pub fn install_handler() {}

#[cfg(unix)]
pub use handler::install_handler;

#[cfg(unix)]
mod handler {
    use std::ffi::{c_int, c_void};
    use std::{mem, ptr};

    use nix::libc::{self, SIG_DFL, SIG_IGN, SIGBUS, siginfo_t};

    use super::{AtomicBool, AtomicUsize, SCRATCH_FAULTS, SeqCst, Slot, slots};

    type Handler = extern "C" fn(c_int, *mut siginfo_t, *mut c_void);

    /// The handler that ours took the place of, and whether it takes all three arguments.
    static PREVIOUS: AtomicUsize = AtomicUsize::new(SIG_DFL);
    static PREVIOUS_TAKES_INFO: AtomicBool = AtomicBool::new(false);
    /// The address of the last fault that was passed on, and how many times in a row it was.
    static PASSED_ADDRESS: AtomicUsize = AtomicUsize::new(0);
    static PASSES: AtomicUsize = AtomicUsize::new(0);
    const MOST_PASSES: usize = 16;

    /// Puts our handler first, unless it is. This is asked before every read, because Python's `faulthandler` and
    /// PyTorch's workers set their own at any time, and those end the process.
    #[inline]
    pub fn install_handler() {
        let ours = handle as Handler as usize;
        // SAFETY: zeros are a valid `sigaction`, both pointers are valid or null, and `handle` is fit to be a handler.
        unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            if libc::sigaction(SIGBUS, ptr::null(), &mut action) != 0 || action.sa_sigaction == ours {
                return;
            }
            PREVIOUS_TAKES_INFO.store(action.sa_flags & libc::SA_SIGINFO != 0, SeqCst);
            PREVIOUS.store(action.sa_sigaction, SeqCst);
            action = mem::zeroed();
            action.sa_sigaction = ours;
            // A handler of stack overflows needs the spare stack.
            action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
            libc::sigaction(SIGBUS, &action, ptr::null_mut());
        }
    }

    extern "C" fn handle(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
        // SAFETY: with `SA_SIGINFO` the system passes a valid record. The codes of faults are small and positive, and
        // their records hold an address; a signal that was sent has another code.
        let address = unsafe { (1..=4).contains(&(*info).si_code).then(|| (*info).si_addr().addr()) };
        if address.is_some_and(|address| slots().any(|slot| absorb(slot, address))) {
            return;
        }
        let previous = PREVIOUS.load(SeqCst);
        if previous == SIG_IGN && address.is_none() {
            return;
        }
        // SAFETY: `signal` and `raise` may be called in a handler, and `previous` was set as a handler of this type.
        unsafe {
            if previous == SIG_DFL || previous == SIG_IGN || has_come_back(address) {
                libc::signal(SIGBUS, SIG_DFL);
                libc::raise(SIGBUS);
            } else if PREVIOUS_TAKES_INFO.load(SeqCst) {
                mem::transmute::<usize, Handler>(previous)(signal, info, context);
            } else {
                mem::transmute::<usize, extern "C" fn(c_int)>(previous)(signal);
            }
        }
    }

    /// Whether the previous handler is giving a fault back, by raising the signal or by letting the read fail again.
    /// One that was set after ours takes ours for its own previous one, and the two would pass it round for ever.
    fn has_come_back(address: Option<usize>) -> bool {
        let Some(address) = address else { return PASSES.load(SeqCst) > 0 };
        if PASSED_ADDRESS.swap(address, SeqCst) != address {
            PASSES.store(0, SeqCst);
        }
        PASSES.fetch_add(1, SeqCst) >= MOST_PASSES
    }

    /// If the address is in the slot's mapping, marks that and replaces all of it with zeros.
    fn absorb(slot: &Slot, address: usize) -> bool {
        let (start, len) = (slot.start.load(SeqCst), slot.len.load(SeqCst));
        // The second look rules out a slot that changed hands between the first two.
        if start == 0 || !(start..start + len).contains(&address) || slot.start.load(SeqCst) != start {
            return false;
        }
        // The marks come first, so that no thread can see the zeros without them.
        slot.has_faulted.store(true, SeqCst);
        SCRATCH_FAULTS.fetch_add(slot.is_scratch.load(SeqCst).into(), SeqCst);
        let flags = libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANON;
        // SAFETY: the range is exactly one of our mappings, which the faulting thread is borrowing, so it stays mapped.
        unsafe { libc::mmap(start as *mut c_void, len, libc::PROT_READ, flags, -1, 0) != libc::MAP_FAILED }
    }
}
