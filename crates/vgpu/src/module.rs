//! Loaded modules and their kernels.

use crate::{Error, PtxErrorKind, Target, host::heap::Heap};

/// A PTX module, loaded on one device.
#[derive(Clone, Debug)]
pub struct Module {
    kernels: Vec<Kernel>,
}

impl Module {
    pub(crate) fn load(_ptx: &str, _target: Target, _heap: &mut Heap) -> Result<Self, Error> {
        Err(PtxErrorKind::Unsupported.at(1, "no instruction is modelled yet").into())
    }

    /// The kernel of this name.
    pub fn kernel(&self, name: &str) -> Result<Kernel, Error> {
        self.kernels.iter().find(|kernel| kernel.name() == name).cloned().ok_or_else(|| {
            Error::UnknownKernel {
                name: name.to_owned(),
                available: self.kernels.iter().map(|kernel| kernel.name().to_owned()).collect(),
            }
        })
    }

    /// Every kernel, in the order of the text.
    pub fn kernels(&self) -> &[Kernel] {
        &self.kernels
    }
}

/// A parameter of a kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Parameter {
    /// Its name in the PTX.
    pub name: String,
    /// Where it lies in the parameter space.
    pub offset: u32,
    /// Its size.
    pub bytes: u32,
}

/// A decoded kernel. Clones are cheap.
#[derive(Clone, Debug)]
pub struct Kernel {
    name: String,
    parameters: Vec<Parameter>,
    static_shared_bytes: u32,
}

impl Kernel {
    /// The name of its `.entry`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its parameters, in order.
    pub fn parameters(&self) -> &[Parameter] {
        &self.parameters
    }

    /// The size of the shared variables that it uses.
    pub fn static_shared_bytes(&self) -> u32 {
        self.static_shared_bytes
    }
}
