//! Kernels that are built once, and kept for as long as their compiled code is.
//!
//! Small transforms are bound by the host. Building a kernel for each launch, hashing its whole identity
//! several times, and freeing it on another thread would be a quarter of their time.

use std::any::{Any, TypeId};
use std::hash::Hash;
use std::sync::{LazyLock, PoisonError, RwLock};

use cubecl::prelude::*;
use foldhash::HashMap;

/// One form of a kernel, for one device.
#[derive(Clone, Copy)]
pub struct Kernel {
    kernel: &'static dyn CubeKernel,
    /// The kernel's own, with a 128-bit digest in place of its settings.
    id: &'static KernelId,
    /// Whether it was built for this launch, and so has yet to be compiled.
    pub is_new: bool,
}

/// For each type of kernel and key, a `HashMap<Key, Kernel>`.
static BUILT: LazyLock<RwLock<HashMap<TypeId, Box<dyn Any + Send + Sync>>>> =
    LazyLock::new(RwLock::default);

impl Kernel {
    /// What `build` makes of `key`, which must hold all that it depends on.
    pub(crate) fn get<K: CubeKernel, Key: Clone + Eq + Hash + Send + Sync + 'static>(
        key: Key,
        build: impl FnOnce(Key) -> K,
    ) -> Self {
        let kind = TypeId::of::<(K, Key)>();
        if let Some(forms) = BUILT.read().unwrap_or_else(PoisonError::into_inner).get(&kind)
            && let Some(kernel) =
                forms.downcast_ref::<HashMap<Key, Self>>().and_then(|forms| forms.get(&key))
        {
            return *kernel;
        }
        let mut built = BUILT.write().unwrap_or_else(PoisonError::into_inner);
        let forms = built.entry(kind).or_insert_with(|| Box::<HashMap<Key, Self>>::default());
        let forms: &mut HashMap<Key, Self> = forms.downcast_mut().expect("its kind is its type");
        let is_new = !forms.contains_key(&key);
        let kernel = *forms.entry(key).or_insert_with_key(|key| {
            let kernel = Box::leak(Box::new(build(key.clone())));
            let (id, digest) = (kernel.id(), kernel.id().stable_hash());
            Self { kernel, id: Box::leak(Box::new(id.info(digest))), is_new: false }
        });
        Self { is_new, ..kernel }
    }
}

impl KernelMetadata for Kernel {
    fn name(&self) -> &'static str {
        self.kernel.name()
    }

    fn id(&self) -> KernelId {
        self.id.clone()
    }

    fn address_type(&self) -> ElemType {
        self.kernel.address_type()
    }
}

impl CubeKernel for Kernel {
    fn define(&self) -> KernelDefinition {
        self.kernel.define()
    }
}
