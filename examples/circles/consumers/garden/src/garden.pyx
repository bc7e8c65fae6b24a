from circles.core cimport area

POND = area(2)
