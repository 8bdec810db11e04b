//! Using padding that is known to be zero.

use super::axis::Axis;
use super::{Placement, TensorLayout, Window};

impl TensorLayout {
    /// The length at which an axis has no ragged edge within a ciphertext.
    fn whole_length(&self, axis: usize) -> Option<usize> {
        let (top, lower) = self.digits(axis)?.split_last()?;
        let room = (self.flat().period / top.stride).next_power_of_two();
        let length = top.length.next_multiple_of(top.length.next_power_of_two().min(room));
        lower.iter().try_fold(length, |length, digit| length.checked_mul(digit.length))
    }

    /// With a longer axis, if its new indices fall on positions that hold no element.
    fn lengthened(&self, axis: usize, length: usize) -> Option<Self> {
        let mut digits = self.digits(axis)?.to_vec();
        digits.last_mut()?.length = length;
        let mut longer = Self { size: self.flat().positions(), ..self.clone() };
        longer.axes[axis] = Axis::new(length, digits);
        longer.checked().ok().filter(Self::is_tiled)
    }
}

impl Placement<'_> {
    /// The same map, with each axis that it keeps in its slots run on to the edge of its tile, if
    /// the input is zero there. Ragged tiles then have the plaintexts of the others.
    pub(super) fn padded(&self, windows: &[Window]) -> (Vec<Window>, [TensorLayout; 2]) {
        let (mut windows, mut layouts) =
            (windows.to_vec(), [self.input, self.output].map(Clone::clone));
        for (axis, window) in windows.iter_mut().enumerate().filter(|_| self.zero_padded) {
            let Window { inputs, outputs, taps, stride, offset, weights_per_output, .. } = *window;
            let kept = (inputs, taps, stride, offset, weights_per_output) == (outputs, 1, 1, 0, 0);
            let longer = || {
                let length =
                    layouts[0].whole_length(axis).filter(|&whole| kept && whole > inputs)?;
                let longer =
                    [layouts[0].lengthened(axis, length)?, layouts[1].lengthened(axis, length)?];
                let slots = |side: usize| {
                    let mask = longer[side].flat().period - 1;
                    longer[side].axes[axis].offsets().map(move |offset| offset & mask)
                };
                let stays = slots(0).eq(slots(1));
                stays.then_some((Window::identity(length), longer))
            };
            if let Some(longer) = longer() {
                (*window, layouts) = longer;
            }
        }
        (windows, layouts)
    }
}
