//! Four 32-bit words worked on together: one `v128` in WebAssembly, an array elsewhere.

use std::array::from_fn;
use std::ops::{Add, BitXor};

pub use platform::Lanes;

impl Lanes {
    #[inline(always)]
    pub fn splat(word: u32) -> Self {
        Self::new([word; 4])
    }

    /// The big-endian words of four blocks, a block to a lane.
    #[inline(always)]
    pub fn from_blocks(blocks: &[[u8; 64]; 4]) -> [Self; 16] {
        let mut words = [Self::splat(0); 16];
        for (quarter, words) in words.as_chunks_mut::<4>().0.iter_mut().enumerate() {
            let row = |lane: usize| Self::from_be_bytes(&blocks[lane].as_chunks().0[quarter]);
            *words = Self::transpose([row(0), row(1), row(2), row(3)]);
        }
        words
    }

    #[inline(always)]
    pub fn to_digests(&[a, b, c, d, e, f, g, h]: &[Self; 8]) -> [[u8; 32]; 4] {
        let (front, back) = (Self::transpose([a, b, c, d]), Self::transpose([e, f, g, h]));
        from_fn(|lane| {
            let mut digest = [0; 32];
            digest[..16].copy_from_slice(&front[lane].to_be_bytes());
            digest[16..].copy_from_slice(&back[lane].to_be_bytes());
            digest
        })
    }

    #[inline(always)]
    pub fn rotate(self, bits: u32) -> Self {
        self.shift(bits) ^ self.shift_left(32 - bits)
    }
}

#[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
mod platform {
    use std::arch::wasm32::*;

    use super::{Add, BitXor};

    #[derive(Clone, Copy)]
    pub struct Lanes(v128);

    #[inline(always)]
    fn swap_bytes(words: v128) -> v128 {
        u8x16_shuffle::<3, 2, 1, 0, 7, 6, 5, 4, 11, 10, 9, 8, 15, 14, 13, 12>(words, words)
    }

    impl Lanes {
        #[inline(always)]
        pub fn new([a, b, c, d]: [u32; 4]) -> Self {
            Self(u32x4(a, b, c, d))
        }

        #[inline(always)]
        pub(super) fn from_be_bytes(bytes: &[u8; 16]) -> Self {
            let halves = bytes.as_chunks::<8>().0;
            Self(swap_bytes(u64x2(u64::from_le_bytes(halves[0]), u64::from_le_bytes(halves[1]))))
        }

        #[inline(always)]
        pub(super) fn to_be_bytes(self) -> [u8; 16] {
            let swapped = swap_bytes(self.0);
            (u128::from(u64x2_extract_lane::<1>(swapped)) << 64 | u128::from(u64x2_extract_lane::<0>(swapped)))
                .to_le_bytes()
        }

        #[inline(always)]
        pub(super) fn transpose([a, b, c, d]: [Self; 4]) -> [Self; 4] {
            let low = (u32x4_shuffle::<0, 4, 1, 5>(a.0, b.0), u32x4_shuffle::<0, 4, 1, 5>(c.0, d.0));
            let high = (u32x4_shuffle::<2, 6, 3, 7>(a.0, b.0), u32x4_shuffle::<2, 6, 3, 7>(c.0, d.0));
            [
                Self(u64x2_shuffle::<0, 2>(low.0, low.1)),
                Self(u64x2_shuffle::<1, 3>(low.0, low.1)),
                Self(u64x2_shuffle::<0, 2>(high.0, high.1)),
                Self(u64x2_shuffle::<1, 3>(high.0, high.1)),
            ]
        }

        #[inline(always)]
        pub fn shift(self, bits: u32) -> Self {
            Self(u32x4_shr(self.0, bits))
        }

        #[inline(always)]
        pub(super) fn shift_left(self, bits: u32) -> Self {
            Self(u32x4_shl(self.0, bits))
        }

        /// Takes each bit from `set` where this has a 1, and from `unset` elsewhere.
        #[inline(always)]
        pub fn select(self, set: Self, unset: Self) -> Self {
            Self(v128_bitselect(set.0, unset.0, self.0))
        }
    }

    impl Add for Lanes {
        type Output = Self;

        #[inline(always)]
        fn add(self, other: Self) -> Self {
            Self(u32x4_add(self.0, other.0))
        }
    }

    impl BitXor for Lanes {
        type Output = Self;

        #[inline(always)]
        fn bitxor(self, other: Self) -> Self {
            Self(v128_xor(self.0, other.0))
        }
    }
}

#[cfg(not(all(target_arch = "wasm32", target_feature = "simd128")))]
mod platform {
    use super::{Add, BitXor, from_fn};

    #[derive(Clone, Copy)]
    pub struct Lanes([u32; 4]);

    impl Lanes {
        pub fn new(words: [u32; 4]) -> Self {
            Self(words)
        }

        pub(super) fn from_be_bytes(bytes: &[u8; 16]) -> Self {
            Self(from_fn(|lane| u32::from_be_bytes(bytes.as_chunks().0[lane])))
        }

        pub(super) fn to_be_bytes(self) -> [u8; 16] {
            from_fn(|index| self.0[index / 4].to_be_bytes()[index % 4])
        }

        pub(super) fn transpose(rows: [Self; 4]) -> [Self; 4] {
            from_fn(|column| Self(rows.map(|row| row.0[column])))
        }

        pub fn shift(self, bits: u32) -> Self {
            Self(self.0.map(|word| word >> bits))
        }

        pub(super) fn shift_left(self, bits: u32) -> Self {
            Self(self.0.map(|word| word << bits))
        }

        pub fn select(self, set: Self, unset: Self) -> Self {
            Self(from_fn(|lane| self.0[lane] & set.0[lane] | !self.0[lane] & unset.0[lane]))
        }
    }

    impl Add for Lanes {
        type Output = Self;

        fn add(self, other: Self) -> Self {
            Self(from_fn(|lane| self.0[lane].wrapping_add(other.0[lane])))
        }
    }

    impl BitXor for Lanes {
        type Output = Self;

        fn bitxor(self, other: Self) -> Self {
            Self(from_fn(|lane| self.0[lane] ^ other.0[lane]))
        }
    }
}
