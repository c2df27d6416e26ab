# The calibration text is assembled into the program.

$(BUILD)/engine/sparse/corpus.o: $(wildcard engine/sparse/calibration/*.txt)
