//! The cuda-supraseal backend of precast: its own CUDA kernels, driven through cudarc.
