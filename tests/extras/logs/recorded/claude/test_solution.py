import unittest

from solution import shout


class Shout(unittest.TestCase):
    def test_greeting(self):
        self.assertEqual(shout("hi"), "HI")
        self.assertEqual(shout("7"), "7")
