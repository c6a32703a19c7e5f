from unittest import TestCase

from billsplit.remainders import apportion
from tests.test_billsplit import SplitTest


class Apportion(SplitTest, TestCase):
    def test_halves(self):
        self.assertEqual(apportion(1, [1, 1]), [1, 0])
